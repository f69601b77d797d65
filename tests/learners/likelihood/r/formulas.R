# Writes repeated.csv and formulas.jsonl: R's answers for formulas, scales and random intercepts.
# In this folder: Rscript formulas.R FOLDER, where FOLDER holds the data sets of `repeated`.
suppressMessages({library(ordinal); library(splines); library(jsonlite)})
set.seed(1)
rows <- 360
d <- data.frame(
  x = round(runif(rows, 0.2, 4), 2), z = round(rnorm(rows), 2), arm = sample(c("a", "b", "c"), rows, TRUE),
  site = rep(1:12, each = 30), ward = rep(1:4, length.out = rows), reader = sample(15, rows, TRUE)
)
score <- with(d, sin(x) + 0.5 * z * (arm == "b") + rnorm(12)[site] + rnorm(48, 0, 0.7)[4 * site + ward - 4] +
  rnorm(15, 0, 0.6)[reader] + rlogis(rows) * exp(0.2 * z))
d$y <- findInterval(score, c(-1, 0.4, 1.8))
write.csv(d, "repeated.csv", row.names = FALSE, quote = FALSE)

answer <- function(file, target, formula, link = "logit", points = 1, scale = NULL) {
  d <- read.csv(if (file == "repeated.csv") file else file.path(commandArgs(TRUE), file), na.strings = "")
  d[[target]] <- ordered(d[[target]])
  for (name in intersect(names(d), c("site", "ward", "reader", "judge", "RESP", "id", "school", "class")))
    d[[name]] <- factor(d[[name]])
  whole <- as.formula(paste(target, "~", formula))
  fit <- if (grepl("|", formula, fixed = TRUE)) {
    # In ordinal 2025.12.29, clmm's "loglog" is the link that clm calls "cloglog".
    clmm(whole, data = d, link = sub("cloglog", "loglog", link), nAGQ = points)
  } else if (is.null(scale)) clm(whole, data = d, link = link)
  else clm(whole, scale = reformulate(scale), data = d, link = link)
  table <- coef(summary(fit))
  toJSON(auto_unbox = TRUE, digits = 7, null = "null", list(
    file = file, target = target, formula = formula, link = link, points = if (is.null(fit$ST)) NULL else points,
    scale = scale, estimates = unname(table[, 1]), errors = unname(table[, 2]), log_likelihood = fit$logLik,
    sds = I(sort(unname(unlist(lapply(fit$ST, abs))) + numeric(1)))
  ))
}
writeLines(con = "formulas.jsonl", c(
  answer("repeated.csv", "y", "bs(x, df=4) + arm * z"),
  answer("repeated.csv", "y", "ns(x, df=3) + poly(z, 2) + arm", "probit"),
  answer("repeated.csv", "y", "log(x) * arm + I(z^2)", scale = c("z", "arm")),
  answer("repeated.csv", "y", "x + arm * z + (1 | site)", points = 15),
  answer("repeated.csv", "y", "x + z + (1 | site)", "cloglog", points = 7),
  answer("repeated.csv", "y", "x + z + (1 | site/ward)"),
  answer("repeated.csv", "y", "x + z + (1 | site) + (1 | reader)", "probit"),
  answer("wine.csv", "rating", "temp + contact + (1 | judge)"),
  answer("wine.csv", "rating", "temp * contact + (1 | judge)", points = 15),
  answer("soup.csv", "SURENESS", "PROD + (1 | RESP)", "probit", points = 15),
  answer("soup.csv", "SURENESS", "PROD", scale = "PROD"),
  answer("schizophrenia.csv", "imps79o", "TxDrug * SqrtWeek + (1 | id)", points = 15),
  answer("smokingprevention.csv", "thksord", "thkspre + cc * tv + (1 | school/class)")
))

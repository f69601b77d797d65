# R's answers for one table: Rscript oracle.R TABLE.csv LINK [RELAXED_COLUMN]
# The label is `y`. Columns `w` and `g` are weights and groups, and all others are inputs.
suppressMessages({ library(ordinal); library(sandwich); library(jsonlite) })

answers <- function(path, link, relaxed = NA) {
  data <- read.csv(path, stringsAsFactors = TRUE, na.strings = "")
  data <- na.omit(transform(data, y = ordered(y)))
  inputs <- setdiff(names(data), c("y", "w", "g", relaxed))
  has_weights <- "w" %in% names(data)
  data$w <- if (has_weights) data$w else 1
  fitted <- function(shared, own = c()) {
    nominal <- if (length(c(na.omit(relaxed), own))) reformulate(c(na.omit(relaxed), own))
    arguments <- list(reformulate(c("1", shared), "y"), data = data, weights = data$w, link = link)
    control <- clm.control(gradTol = 1e-9, relTol = 1e-9, convergence = "silent")
    do.call(clm, c(arguments, if (!is.null(nominal)) list(nominal = nominal), control = list(control)))
  }
  fit <- fitted(inputs)
  rise <- function(larger, smaller) {
    if (-3 %in% larger$convergence$code) NA else 2 * (larger$logLik - smaller$logLik)
  }
  result <- list(
    estimates = as.list(coef(fit)),
    errors = as.list(sqrt(diag(vcov(fit)))),
    log_likelihood = fit$logLik, aic = AIC(fit), bic = BIC(fit),
    tests = sapply(inputs, function(x) rise(fit, fitted(setdiff(inputs, x))), simplify = FALSE),
    proportional_odds = sapply(inputs, function(x) rise(fitted(setdiff(inputs, x), x), fit), simplify = FALSE),
    overall = rise(fitted(c(), inputs), fit),
    probabilities = unname(predict(fit, data[1:5, names(data) != "y"])$fit)
  )
  if (is.na(relaxed) && (has_weights || "g" %in% names(data))) {
    clusters <- if ("g" %in% names(data)) data$g else seq_len(nrow(data))
    sums <- rowsum(estfun(fit), clusters)
    meat <- crossprod(sums) * nrow(sums) / (nrow(sums) - 1)
    result$robust_errors <- as.list(sqrt(diag(vcov(fit) %*% meat %*% vcov(fit))))
  }
  result
}

if (sys.nframe() == 0) {
  cat(toJSON(do.call(answers, as.list(commandArgs(TRUE))), digits = 10, auto_unbox = TRUE, na = "null"))
}

# Makes up the tables in this folder, and writes R's answers for them. Run it here: Rscript make.R
source("oracle.R")
set.seed(1)

made_up <- function(rows, cuts) {
  table <- data.frame(
    dose = round(rnorm(rows, 5, 2), 2),
    income = round(rlnorm(rows, 10, 0.5)),
    site = sample(c("East", "North", "West"), rows, TRUE)
  )
  score <- 0.4 * table$dose - 2e-5 * table$income + 0.7 * (table$site == "West")
  table$y <- findInterval(score + rlogis(rows), cuts) + 1
  table
}

tables <- list(
  plain = made_up(200, c(0.5, 1.5, 3)),
  weighted = transform(made_up(200, c(1, 2.5)), w = sample(c(0.5, 1, 2, 7), 200, TRUE)),
  grouped = transform(made_up(240, c(0, 1, 2, 3)), g = rep(1:40, each = 6), w = rep(1:3, 80)),
  incomplete = transform(made_up(200, c(1, 2.5)), dose = replace(dose, 11:25, NA), site = replace(site, 21:30, NA))
)
for (name in names(tables)) write.csv(tables[[name]], paste0(name, ".csv"), row.names = FALSE, na = "", quote = FALSE)

cases <- rbind(
  expand.grid(table = names(tables), link = c("logit", "probit", "cloglog"), relaxed = NA, stringsAsFactors = FALSE),
  data.frame(table = "plain", link = "logit", relaxed = c("site", "dose"))
)
results <- lapply(seq_len(nrow(cases)), function(row) {
  with(cases[row, ], c(cases[row, ], answers(paste0(table, ".csv"), link, relaxed)))
})
lines <- sapply(results, toJSON, digits = 10, auto_unbox = TRUE, na = "null")
writeLines(lines, "answers.jsonl")

# Writes data.RData: a lookup table, and a tibble with the classes that R's users have.
stages <- c("seed", "bud", "flower", "fruit")
notes <- data.frame(word = c("a", "b"))
plants <- tibble::tibble(
  x = 1:30 / 2,
  soil = factor(rep(c("clay", "sand"), 15)),
  sown = as.Date("2024-01-01") + 0:29,
  seen = as.POSIXct("2024-01-01 18:00", tz = "Asia/Tokyo") + 3600 * 0:29,
  mark = haven::labelled_spss(rep(c(1, 2, 9), 10), c(Poor = 1, Good = 2, Away = 9), na_values = 9),
  stage = ordered(c(rep(stages[1:3], 10)[1:29], NA), stages)
)
save(notes, plants, file = "data.RData", compress = "xz")

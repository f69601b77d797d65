"""Files to a Table of cells, and pictures to pixels. All guessing about files is here."""

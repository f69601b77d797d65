"""What every package uses: errors, progress, arrays and threads."""

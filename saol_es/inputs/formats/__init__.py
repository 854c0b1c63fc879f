"""Files, pipes and data frames, as cells that have no types yet."""

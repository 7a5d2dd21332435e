"""Reading the part of a growing log that a watch has not counted yet."""

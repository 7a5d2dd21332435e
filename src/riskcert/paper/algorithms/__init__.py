"""The safe-update algorithms of section 4 of the paper."""

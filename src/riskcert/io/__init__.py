"""Files: tables, releases, ledgers and watch state."""

"""The ledger: a file that shares one alpha among all the attempts on each holdout."""

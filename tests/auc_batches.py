"""The bets that a watch places on one batch of an AUC, in a form that adds up across batches."""

from riskcert.bounds.betting import BETS, Wealth
from riskcert.bounds.matchings import matching_logs


def batch_wealth(matrix):
    logs = matching_logs(matrix, BETS)
    return Wealth(matrix.origin, matrix.support.high, matrix.shape[0], logs)

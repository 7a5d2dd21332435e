"""Rows as the certificates see them: chunks of checked columns."""

"""Decisions as JSON, Markdown and HTML."""

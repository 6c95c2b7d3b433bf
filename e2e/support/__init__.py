"""Builders, questions and expectations that the end-to-end scenarios share."""

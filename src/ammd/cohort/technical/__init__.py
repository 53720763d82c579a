"""Differences that come from acquisition: batches, failed stains and confounds."""

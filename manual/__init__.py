"""Builds the manual as a site, generates its reference pages, and runs its examples."""

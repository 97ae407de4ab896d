"""Turns results into data frames, tables and figures."""

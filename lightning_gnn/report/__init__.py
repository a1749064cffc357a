"""Figures, tables and the HTML report, made from plain values."""

"""Columns, dates, formulas, designs and outcomes."""

"""Blind tasks for people, and the scores of their answers."""

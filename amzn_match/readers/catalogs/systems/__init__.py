"""The exports of shop systems."""

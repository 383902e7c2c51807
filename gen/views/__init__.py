"""Wording and formats: findings, `show`, `plan`, `status` and `verify`. Nothing is decided here."""

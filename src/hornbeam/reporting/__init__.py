"""The validation report: what is measured, what is said about it, and its two forms."""

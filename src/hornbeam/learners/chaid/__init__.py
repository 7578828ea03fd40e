"""CHAID (Kass, 1980), as SPSS has it."""

"""The matrix inequalities behind the criteria, as the Newton engine steps through them."""

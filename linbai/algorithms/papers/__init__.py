"""The methods of Zhu, Katz-Samuels and Nowak (2022), and Yang and Tan's OD-LinBAI."""

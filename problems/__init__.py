"""What is asked, and what makes an answer right. NumPy and SciPy only."""

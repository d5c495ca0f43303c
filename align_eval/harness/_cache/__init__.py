"""What is kept between runs: vectors and finished scores."""

"""Who is who across sources: labels, splits and main subjects, derived from vectors and from what people stated."""

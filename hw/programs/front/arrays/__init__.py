"""Operations on arrays. Each is a view, or its own allocation and loop nest."""

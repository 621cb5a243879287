"""A site's slots and pages: the placements file, its experiments' arms, and filling a page for one visitor."""

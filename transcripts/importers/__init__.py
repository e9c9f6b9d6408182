"""Other tools' files into journals: `files` finds them, `detect` reads them, `store` saves them."""

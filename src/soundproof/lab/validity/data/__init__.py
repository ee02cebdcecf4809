"""Making labelled rows: seeds from many sources, small edits of them, and Lean's label for each."""

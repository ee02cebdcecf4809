import Shelf.Solution

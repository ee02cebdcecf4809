theorem first : True := trivial

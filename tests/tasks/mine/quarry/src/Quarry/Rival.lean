theorem sound : True := by trivial

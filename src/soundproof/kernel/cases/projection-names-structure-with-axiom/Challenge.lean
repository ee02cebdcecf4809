import Lean

theorem goal : True := sorry

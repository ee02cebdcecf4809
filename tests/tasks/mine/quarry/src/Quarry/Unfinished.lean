import Quarry.Shapes

theorem sound : 1 + 1 = 2 := by decide

theorem unfinished : False := by sorry

theorem tainted : 1 = 2 := by exact unfinished.elim

theorem later : 2 + 2 = 4 := by decide

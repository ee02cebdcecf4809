theorem Exercise.main : 1 = 1 := rfl

theorem «Main.goal» : 1 = 1 := rfl

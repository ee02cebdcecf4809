universe u_1 u_2
theorem helper {β : Sort u_1} (b : β) : b = b := rfl
def same {α : Sort _} (a : α) := a
theorem goal {α : Sort _} (a : α) : same a = a := helper a

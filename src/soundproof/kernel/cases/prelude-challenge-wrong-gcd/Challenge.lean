prelude
import Init.Core

theorem goal : False := sorry

import Lean

/-! Helpers for messages. No verdict depends on them. -/

open Lean

namespace Worker

/-- The first 4,000 characters of `text`. -/
def clip (text : String) : String :=
  if text.length ≤ 4000 then text else
    (text.foldl (fun (kept, n) c => if n < 4000 then (kept.push c, n + 1) else (kept, n)) ("", 0)).1.push '…'

/-- Runs `action` with a small heartbeat budget, for feedback that a verdict does not depend on. -/
def runFeedback (env : Environment) (fallback : α) (action : MetaM α) : IO α := do
  let context : Core.Context :=
    { fileName := "", fileMap := default, maxHeartbeats := 20000000, initHeartbeats := ← IO.getNumHeartbeats }
  try return (← action.toIO context { env }).1 catch _ => return fallback

end Worker

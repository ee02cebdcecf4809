import Worker.Shared.Feedback
import Worker.Judge.Decide

/-! Judges all that a file declares, with no challenge to compare it with. -/

open Lean

namespace Worker

structure Finding where
  /-- `sorry`, `forbidden_axiom` or `kernel_rejected`. -/
  reason : Reason
  declaration : Array String := #[]
  message : String
  deriving ToJson

structure Audit where
  declared : Array (Array String) := #[]
  findings : Array Finding := #[]
  deriving ToJson

def spelling (name : Name) : Array String :=
  (userName name).components.toArray.map (·.toString (escape := false))

/-- What is wrong with the constants that `decl` names itself. Those of its file answer for themselves. -/
def findingsOf (memo : AxiomMemo) (library : KernelEnv) (permitted : Array Name) (file : File)
    (decl : Declaration) : IO (Array Finding) := do
  let finding (reason : Reason) (what : String) : Finding :=
    { reason, declaration := spelling (nameOf decl), message := s!"`{userName (nameOf decl)}` {what}" }
  if decl matches .axiomDecl _ then
    return #[finding .forbiddenAxiom s!"is a new axiom, and only {permitted.toList} are permitted"]
  let mut forbidden : Array Name := #[]
  for name in constantsIn (partsOf decl).terms do
    if (file.find? name).isSome then continue
    let some axioms ← libraryAxioms memo library name
      | return #[finding .kernelRejected s!"uses `{userName name}`, which is unknown, unsafe or partial"]
    forbidden := forbidden ++ axioms.filter fun a => !permitted.contains a && !forbidden.contains a
  return forbidden.map fun name =>
    if name == ``sorryAx then finding .usesSorry "uses `sorry`"
    else finding .forbiddenAxiom s!"uses the axiom `{name}`, which is not one of the permitted {permitted.toList}"

def audit (memo : AxiomMemo) (library : KernelEnv) (permitted : Array Name) (decoded : Except String File) :
    IO Audit := do
  let file ← match decoded with
    | .ok file => pure file
    | .error cause =>
      return { findings := #[{ reason := .kernelRejected, message := s!"the declarations cannot be read: {cause}" }] }
  let declared := file.declarations.map (spelling <| nameOf ·)
  let mut findings := #[]
  let mut env := library
  for decl in (← walk memo library file (file.declarations.map nameOf)).order do
    findings := findings ++ (← findingsOf memo library permitted file decl)
    match ← (replay env #[decl] (check := fun _ => true)).run with
    | .ok next => env := next
    | .error { reason, message, .. } =>
      let finding : Finding := { reason, message := clip message, declaration := spelling (nameOf decl) }
      return { declared, findings := findings.push finding }
  return { declared, findings }

end Worker

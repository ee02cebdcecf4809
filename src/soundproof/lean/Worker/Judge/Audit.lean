import Worker.Shared.Feedback
import Worker.Judge.Decide

/-! Judges a file that has no task: all that it declares is proved, and all that it states is declared. -/

open Lean

namespace Worker

structure Finding where
  reason : Reason
  declaration : String := ""
  message : String
  deriving ToJson

/-- What is wrong with the constants that `decl` names itself. Those of its file answer for themselves. -/
def findingsOf (memo : AxiomMemo) (library : KernelEnv) (permitted : Array Name) (file : File)
    (decl : Declaration) : IO (Array Finding) := do
  let finding (reason : Reason) (what : String) : Finding :=
    { reason, declaration := toString (userName (nameOf decl)), message := s!"`{userName (nameOf decl)}` {what}" }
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

/-- The declaration `name` of the file's statements has the same type, about the same definitions, among its
proofs. Universe parameters that only a proof uses do not count. -/
def checkStated (name : Name) : CompareM Unit := do
  let (stated, proved) ← bothSides name .statementMismatch
  let ofType (parts : Parts) := { parts with levelParams := (collectLevelParams {} parts.terms.head!).params.toList }
  compareTerms (ofType stated) (ofType proved) 1 .statementMismatch ""
  comparePending .statementMismatch

def auditFiles (memo : AxiomMemo) (library : KernelEnv) (permitted : Array Name) (statements file : File)
    (declared : Std.HashSet String) : IO (Array Finding) := do
  let mut findings := #[]
  let mut env := library
  for decl in (← walk memo library file (file.declarations.map nameOf)).order do
    findings := findings ++ (← findingsOf memo library permitted file decl)
    match ← (replay env #[decl] (check := fun _ => true)).run with
    | .ok next => env := next
    | .error { reason, message, .. } =>
      return findings.push { reason, message := clip message, declaration := toString (userName (nameOf decl)) }
  let stated := statements.declarations.filter fun decl => declared.contains (toString (userName (nameOf decl)))
  -- The statements have `sorry` for the proofs of these, so only their types can be compared.
  let isExample (name : Name) := name.isStr && name.getString!.startsWith "example@"
  let targets := (stated.filter fun decl => decl matches .thmDecl _ || isExample (nameOf decl)).map nameOf
  let case : Case := { library, challenge := statements, attempt := file, targets }
  let checkAll : CompareM Unit := stated.forM fun decl => tryCatch (checkStated (nameOf decl)) fun _ =>
    reject .statementMismatch (toString (userName (nameOf decl)))
  let .error { reason, message := declaration, .. } ← (checkAll.run case |>.run' {}).run | return findings
  let message := s!"`{declaration}` did not reach the kernel as it is stated: an error in it was hidden, " ++
    "or the snippet's own metaprograms or macros change it"
  return findings.push { reason, declaration, message }

/-- `statements` and `proofs` are the hand-overs of a file's two passes, and `declared` is a JSON list of the
names in the first that the file itself declares. None of the three need be well formed. -/
def audit (memo : AxiomMemo) (library : KernelEnv) (root : Name) (permitted : Array Name)
    (statements proofs declared : ByteArray) : IO (Array Finding) :=
  let decoded : Except String (File × File × Array String) :=
    return (← decode statements root (fileRoot 0), ← decode proofs root (fileRoot 1),
      ← Json.parse ((String.fromUTF8? declared).getD "") >>= fromJson?)
  match decoded with
  | .ok (statements, file, names) => auditFiles memo library permitted statements file (names.foldl (·.insert ·) {})
  | .error cause => return #[{ reason := .kernelRejected, message := s!"the declarations cannot be read: {cause}" }]

end Worker

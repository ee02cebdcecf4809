import Lean

/-! Everything that differs between Lean versions. Other files keep to long-lived APIs. -/

open Lean

namespace Worker

/-- `#lean_version n #before old #since new` is `new` from Lean 4.n on, and `old` before it. -/
macro "#lean_version " minor:num " #before " old:command " #since " new:command : command =>
  pure (if Lean.version.minor < minor.getNat then old else new)

#lean_version 17
#before abbrev KernelEnv := Environment
#since abbrev KernelEnv := Kernel.Environment

#lean_version 17
#before def kernelEnv (env : Environment) : KernelEnv := env
#since def kernelEnv (env : Environment) : KernelEnv := env.toKernelEnv

/-- The kernel's own limits are off: the judge's process has limits on CPU time and memory. -/
def kernelOptions (check : Bool) : Options :=
  debug.skipKernelTC.set (maxRecDepth.set (maxHeartbeats.set {} 0) 0) !check

#lean_version 17
#before def addToKernel (env : KernelEnv) (decl : Declaration) (check : Bool) :=
  Environment.addDecl env (kernelOptions check) decl
#since def addToKernel (env : KernelEnv) (decl : Declaration) (check : Bool) :=
  Kernel.Environment.addDecl env (kernelOptions check) decl

-- Removes and returns the messages of the last command, waiting for any work it left in the background.
#lean_version 17
#before def takeMessages (state : Elab.Command.State) : List Message × Elab.Command.State :=
  (state.messages.toList, { state with messages := {} })
#since def takeMessages (state : Elab.Command.State) : List Message × Elab.Command.State :=
  let background := state.snapshotTasks.toList.flatMap fun task =>
    task.get.getAll.toList.flatMap (·.diagnostics.msgLog.toList)
  (state.messages.toList ++ background, { state with messages := {}, snapshotTasks := #[] })

end Worker

from soundproof import Task
from soundproof.runs.rollout.folder import Sampling
from soundproof.runs.rollout.prompts import Prompts


def test_a_begun_proof_is_continued_after_its_last_step():
    begun = "theorem goal (n : Nat) : 0 + n = n := by\n  rw [Nat.add_comm]\n"
    task = Task(id="t", kind="lean", challenge=f"{begun}  sorry\n")
    prompts = Prompts(Sampling(api="completion", prefill="statement"), [task], lambda _: "Prove it.")
    question = prompts.question(task)
    assert question.opening == f"```lean4\n{begun}" and question.fields["prompt"].endswith(begun)

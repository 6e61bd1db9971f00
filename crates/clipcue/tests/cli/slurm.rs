//! A sweep on a real Slurm, which `scripts/with_slurm.sh` starts.

use std::process::Command;
use std::time::Duration;

use crate::Sandbox;
use crate::sweep::{PLAN, finish};

fn slurm(command: &str) -> String {
    let output = Command::new("sh").args(["-c", command]).output().unwrap();
    assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
#[ignore = "needs Slurm: make test-slurm"]
fn a_job_array_gives_the_models_and_table_of_a_local_sweep() {
    const OUT: &str = "my runs, 100%j $HOME's";
    let sandbox = Sandbox::with_plan(PLAN);
    assert!(finish(sandbox.start_sweep("--out local")).0);
    let submit = || {
        let mut command = sandbox.command("sweep plan.toml --slurm --out");
        command.args([OUT, "--", "--cpus-per-task", "1"]);
        let output =
            command.envs(["PATH", "SLURM_CONF"].map(|key| (key, std::env::var(key).unwrap()))).output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{message}");
        message.matches("Submitted batch job").count()
    };
    assert_eq!(submit(), 2, "this cluster's arrays hold four tasks");
    std::fs::write(sandbox.path("plan.toml"), "edited while the tasks wait").unwrap();

    // The long run is the last task of the last array. It is stopped and requeued, as if it had been preempted.
    sandbox.wait_for_checkpoint(OUT);
    let task = format!("{}_2", slurm("squeue -h -o %F | sort -n | tail -1").trim());
    slurm(&format!("scontrol requeue {task}"));
    for waited in 0.. {
        if slurm("squeue -h").is_empty() {
            break;
        }
        assert!(waited < 90, "{}", slurm("squeue"));
        // Slurm would hold it back for two minutes, and refuses a restart in the second of the stop.
        std::thread::sleep(Duration::from_secs(2));
        slurm(&format!("scontrol update JobId={task} StartTime=now || true"));
    }

    let log = String::from_utf8(sandbox.files_named(OUT, &format!("{task}.log")).remove(0)).unwrap();
    assert!(log.contains("Resuming after step"), "{log}");
    let table = |out| String::from_utf8(sandbox.command("table").arg(out).output().unwrap().stdout).unwrap();
    assert_eq!(table(OUT), table("local"));
    assert!(sandbox.files_named(OUT, "model.safetensors") == sandbox.files_named("local", "model.safetensors"));
    std::fs::write(sandbox.path("plan.toml"), PLAN).unwrap();
    assert_eq!(submit(), 0);
}

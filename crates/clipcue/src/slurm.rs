//! A sweep's runs as Slurm job arrays, one run to a task.

use std::path::Path;
use std::process::Command;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use clip_core::{read_text, write_atomically};
use protocols::Job;

/// Everything of the user's reaches it as an argument, so nothing needs quoting.
const SCRIPT: &str = r#"#!/bin/sh
# Arguments: the working folder, clipcue, the list of runs, the index of this array's first run, the device.
export OMP_NUM_THREADS="${OMP_NUM_THREADS:-$SLURM_CPUS_ON_NODE}"
cd "$1" && exec "$2" sweep-task -- "$3" "$(($4 + SLURM_ARRAY_TASK_ID))" "$5"
"#;

/// Submits `runs` in as many arrays as the cluster's size limit asks for. Their list and logs go under `out/slurm`.
pub fn submit(runs: &[Job], out: &Path, device: &str, options: &[String]) -> Result<()> {
    if runs.is_empty() {
        return Ok(());
    }
    let limit = array_limit(&stdout(Command::new("scontrol").args(["show", "config"]))?)?;
    // The tasks read a copy, so the plan may be edited while they wait.
    let submission = format!("{}-{}", SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs(), std::process::id());
    let folder = std::path::absolute(out)?.join("slurm").join(submission);
    // Slurm reads the logs' path as a pattern, in which % can be escaped and a backslash cannot.
    let logs = folder.to_str().filter(|path| !path.contains('\\')).map(|path| path.replace('%', "%%") + "/%A_%a.log");
    let logs =
        logs.with_context(|| format!("{}: Slurm cannot write logs to this path. Choose another --out", out.display()))?;
    let (list, script) = (folder.join("runs.json"), folder.join("task.sh"));
    write_atomically(&list, &serde_json::to_vec(runs)?)?;
    write_atomically(&script, SCRIPT.as_bytes())?;
    for first in (0..runs.len()).step_by(limit) {
        let count = limit.min(runs.len() - first);
        let mut sbatch = Command::new("sbatch");
        // A requeued task resumes its run, and goes on with its log.
        sbatch.args(["--job-name=clipcue", "--requeue", "--open-mode=append", "--output", &logs]);
        sbatch.args(options).arg(format!("--array=0-{}", count - 1)).arg(&script);
        sbatch.args([&std::env::current_dir()?, &std::env::current_exe()?, &list]).args([&first.to_string(), device]);
        let answer = stdout(&mut sbatch).with_context(|| format!("{first} of {} runs are submitted", runs.len()))?;
        eprintln!("{}: {count} runs, with logs in {}", answer.trim(), folder.display());
    }
    Ok(())
}

/// One of the runs that [`submit`] has listed.
pub fn submitted(list: &Path, index: usize) -> Result<Job> {
    let runs: Vec<Job> = serde_json::from_str(&read_text(list)?).with_context(|| list.display().to_string())?;
    runs.into_iter().nth(index).with_context(|| format!("{} has no run {index}", list.display()))
}

fn stdout(command: &mut Command) -> Result<String> {
    let name = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot run Slurm's {name}"))?;
    ensure!(output.status.success(), "{name} failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

/// The most tasks in one array, from the output of `scontrol show config`.
fn array_limit(config: &str) -> Result<usize> {
    let words = Vec::from_iter(config.split([' ', '\n', '=', ',']).filter(|word| !word.is_empty()));
    let limits = words.windows(2).filter(|pair| ["MaxArraySize", "max_array_tasks"].contains(&pair[0]));
    let limit = limits.filter_map(|pair| pair[1].parse().ok()).min();
    limit
        .filter(|&limit| limit > 0)
        .context("this Slurm allows no job arrays: see MaxArraySize in `scontrol show config`")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_smaller_of_slurms_two_limits_holds() {
        let size = "MailProg                = /bin/mail\nMaxArraySize            = 1001\n";
        assert_eq!(array_limit(size).unwrap(), 1001);
        assert_eq!(
            array_limit(&format!("{size}SchedulerParameters     = bf_continue,max_array_tasks=300\n")).unwrap(),
            300
        );
        assert!(array_limit("MaxArraySize            = 0\n").is_err());
    }
}

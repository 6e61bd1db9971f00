use crate::Sandbox;

#[test]
fn both_kinds_of_work_report_their_time() {
    let sandbox = Sandbox::new();
    for work in ["train", "eval"] {
        let lines = sandbox.json(&format!("bench {work} ipl --classes 30 --batch 2 --backbone tiny"));
        assert_eq!((lines.len(), &lines[0]["classes"], &lines[0]["batch"]), (1, &30.into(), &2.into()));
        assert!(lines[0]["seconds_per_batch"].as_f64() > Some(0.0));
    }
    sandbox.assert_refused("bench train ipl --classes 0 --backbone tiny", &["classes", "found 0"]);
    sandbox.assert_refused("bench train zero-shot --backbone tiny", &["trainable"]);
}

#[test]
fn random_weights_need_no_download() {
    let lines = Sandbox::new().json("bench eval zero-shot --backbone vit-b32 --random-weights --steps 1 --warmup 0");
    assert_eq!(lines[0]["random_weights"], true);
}

#[test]
fn parity_tells_rounding_from_the_exact_step() {
    let sandbox = Sandbox::new();
    let error = |precision| {
        let lines = sandbox.json(&format!("bench parity maple --backbone tiny --precision {precision}"));
        lines[0]["deviation"]["gradient"].as_f64().unwrap()
    };
    assert!(error("fp32") < 1e-4 && error("fp16") > 1e-4);
}

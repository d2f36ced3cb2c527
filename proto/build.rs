fn main() -> std::io::Result<()> {
    let files =
        ["api", "catalog", "control", "data", "diagnosis", "epoch", "flow", "history", "snapshot"]
            .map(|n| format!("tailrace/v1/{n}.proto"));
    let out = std::path::PathBuf::from(std::env::var_os("OUT_DIR").unwrap_or_default());
    tonic_prost_build::configure()
        .bytes(".")
        // In order, so that equal records are stored, and traced, as equal bytes.
        .btree_map(".tailrace.v1.ConfigRecord")
        .btree_map(".tailrace.v1.PipelineRecord")
        .file_descriptor_set_path(out.join("descriptors.bin"))
        .compile_protos(&files, &[".".to_owned()])?;
    // Apart, so that a controller's reflection does not list it.
    let companion = "tailrace/companion/v1/companion.proto";
    tonic_prost_build::configure().bytes(".").compile_protos(&[companion], &["."])
}

#include "suture/edit.hpp"

#include "cli/output.hpp"
#include "cli/subcommands.hpp"
#include "support/fail.hpp"
#include "support/spelling.hpp"

namespace suture::cli {
namespace {

using namespace edits;
using Words = const std::vector<std::string>&;

/// In the order of the command line.
std::vector<Edit> chosen;

/// The last edit if it is a `T`, and otherwise a new one: neighbouring flags such as `--from` and `--to` are one edit.
template <class T>
T& current() {
  if (chosen.empty() || !std::holds_alternative<T>(chosen.back())) chosen.emplace_back(T{});
  return std::get<T>(chosen.back());
}

/// The edit that a flag qualifies.
template <class T>
T& qualified(std::string_view flag, std::string_view by) {
  if (chosen.empty() || !std::holds_alternative<T>(chosen.back())) fail(Status::usage, "{} must follow {}", flag, by);
  return std::get<T>(chosen.back());
}

template <class Integer>
Integer integer(std::string_view flag, std::string_view word) {
  if (const std::optional<Integer> number = parse_number<Integer>(word)) return *number;
  fail(Status::usage, "{}: {} is not an integer", flag, word);
}

void add_interface_edits(Subcommand& command) {
  command
      .words("--from", "VALUE", "Make this value an input, and cut off what computes it",
             [](Words words) { current<Extract>().inputs.push_back(words[0]); })
      .words("--to", "VALUE", "Make this value an output, in place of the model's own",
             [](Words words) { current<Extract>().outputs.push_back(words[0]); })
      .words("--add-output", "VALUE", "Make this value a further output",
             [](Words words) { chosen.emplace_back(AddOutput{words[0]}); })
      .words("--drop-output", "NAME", "Remove an output, and what only it needs",
             [](Words words) { chosen.emplace_back(DropOutput{words[0]}); })
      .words("--drop-input", "NAME", "Remove an input that nothing needs",
             [](Words words) { chosen.emplace_back(DropInput{words[0]}); })
      .words("--rename", "OLD NEW", "Rename an input, an output or any other value",
             [](Words words) { chosen.emplace_back(Rename{words[0], words[1]}); })
      .words("--constant", "INPUT DATA", "Turn an input into a constant: numbers, or a .npy file",
             [](Words words) { chosen.emplace_back(FreezeInput{words[0], words[1]}); });
}

void add_size_edits(Subcommand& command) {
  command
      .words("--input", "SPEC", "Give an input other sizes or another dtype, as NAME:DTYPE[DIMS]",
             [](Words words) { current<SetInputs>().specs.push_back(words[0]); })
      .words("--dynamic-batch", "", "Let the model take any number of samples", [](Words) { current<DynamicBatch>(); })
      .words("--batch-name", "NAME", "After --dynamic-batch: what to call the size, if not `batch`",
             [](Words words) { qualified<DynamicBatch>("--batch-name", "--dynamic-batch").name = words[0]; })
      .words("--batch-axis", "INPUT AXIS",
             "After --dynamic-batch, for each input with a batch, if not all have it first",
             [](Words words) {
               qualified<DynamicBatch>("--batch-axis", "--dynamic-batch").axes[words[0]] =
                   integer<int>("--batch-axis", words[1]);
             })
      .words("--pin", "NAME SIZE", "Fix a named size, such as `batch`",
             [](Words words) { chosen.emplace_back(PinSize{words[0], integer<std::int64_t>("--pin", words[1])}); });
}

void add_graph_edits(Subcommand& command) {
  command
      .words("--remove-node", "NODE", "Remove a node; its readers get its input",
             [](Words words) { chosen.emplace_back(RemoveNode{words[0]}); })
      .words("--set-attribute", "NODE NAME VALUE", "Set an attribute of a node",
             [](Words words) { chosen.emplace_back(SetAttribute{words[0], words[1], words[2]}); })
      .words("--set-weight", "NAME DATA", "Replace a weight: numbers, or a .npy file",
             [](Words words) { chosen.emplace_back(SetWeight{words[0], words[1]}); })
      .words("--prepend", "FILE", "Put another model in front",
             [](Words words) { chosen.emplace_back(Join{words[0], Join::Side::before}); })
      .words("--append", "FILE", "Put another model behind",
             [](Words words) { chosen.emplace_back(Join{words[0], Join::Side::after}); })
      .words("--connect", "OUTPUT INPUT", "After --prepend or --append: which output feeds which input",
             [](Words words) {
               qualified<Join>("--connect", "--prepend or --append").connections.emplace_back(words[0], words[1]);
             });
}

void keep_io(Words) {
  auto* narrowing = chosen.empty() ? nullptr : std::get_if<NarrowInt64>(&chosen.back());
  (narrowing ? narrowing->keep_io : qualified<ConvertFloats>("--keep-io", "--dtype or --narrow-int64").keep_io) = true;
}

void add_exception(Words words) {
  auto* quantizing = chosen.empty() ? nullptr : std::get_if<Quantize>(&chosen.back());
  (quantizing ? quantizing->exceptions : qualified<ConvertFloats>("--except", "--dtype or --quantize").exceptions)
      .push_back(words[0]);
}

void store_weights(Words words) {
  if (words[0] != "inside" && words[0] != "outside")
    fail(Status::usage, "--weights {}: choose inside or outside", words[0]);
  chosen.emplace_back(StoreWeights{words[0] == "outside"});
}

void add_storage_edits(Subcommand& command) {
  command
      .words("--dtype", "DTYPE", "Convert to float16 or float32",
             [](Words words) { chosen.emplace_back(ConvertFloats{words[0]}); })
      .words("--quantize", "int8|int4", "Store the weights as integers; --data calibrates",
             [](Words words) { chosen.emplace_back(Quantize{words[0]}); })
      .words("--block-size", "N", "After --quantize: how many weights share a scale; 0 for a whole channel",
             [](Words words) {
               qualified<Quantize>("--block-size", "--quantize").block_size =
                   integer<std::int64_t>("--block-size", words[0]);
             })
      .words("--activations", "", "After --quantize int8: round what layers take and give too; needs --data",
             [](Words) { qualified<Quantize>("--activations", "--quantize int8").activations = true; })
      .words("--except", "NAME",
             "After --dtype or --quantize: an operator or node that keeps its dtype; * stands for any text",
             add_exception)
      .words("--narrow-int64", "", "Use int32 wherever the numbers provably fit",
             [](Words) { chosen.emplace_back(NarrowInt64{}); })
      .words("--keep-io", "", "After --dtype or --narrow-int64: inputs and outputs keep their dtypes", keep_io)
      .words("--weights", "inside|outside", "Store the weights in the model's file, or in OUT.data", store_weights);
}

}  // namespace

void add_edit(Program& program) {
  static FileArguments files;
  static WriteOptions options;
  Subcommand command =
      program.add("edit", "Cut, join, resize or convert an ONNX file; edits are made in the order given",
                  R"(  suture edit model.onnx -o batched.onnx --dynamic-batch
  suture edit model.onnx -o head.onnx --from /backbone/Relu_output_0 --to logits
  suture edit model.onnx -o named.onnx --rename input:0 image --input 'image:uint8[1,3,640,640]'
  suture edit model.onnx -o half.onnx --dtype float16 --except Softmax --keep-io --verify
  suture edit model.onnx -o small.onnx --quantize int4 --data a.npz --data b.npz --min-cosine 0.98)");
  files.add_to(command, "The ONNX file");
  add_interface_edits(command);
  add_size_edits(command);
  add_graph_edits(command);
  add_storage_edits(command);
  command.option("--rules", options.rule_files, "Rules that tell the types of custom operators; may be repeated",
                 "FILE");
  add_target_option(command, options.target);
  add_write_options(command, options);
  command.runs([] { return files.print(edit(files.source, files.destination, chosen, options)); });
}

}  // namespace suture::cli

#pragma once

#include "formats/read.hpp"
#include "rewrite/rule.hpp"
#include "suture/options.hpp"

// The stages that the commands share.
namespace suture {

/// Reads a model of any kind; PyTorch's come in the placeholder form.
Model read_model(const std::string& path, FileKind kind, Report& report);
/// Reads one to look at, with the types that can be told without lowering it.
Model read_typed(const std::string& path);

/// Throws an Error unless the file is an ONNX file.
void require_onnx(const std::string& path);

RuleSet load_rules(const WriteOptions& options);

/// Throws an Error unless suture writes that opset.
void require_opset(int opset);

bool has_placeholders(const Model& model);
bool has_pytorch_operators(const Model& model);

/// Lowers the placeholders, if there are any. Throws an Error that lists those that remain, unless they are to be kept.
void lower_placeholders(Model& model, const RuleSet& user_rules, const WriteOptions& options, Report& report);

/// Applies the user's rules until none fits, and converts what they build to the model's opset.
void apply_rules(Model& model, const RuleSet& user_rules, const WriteOptions& options, Report& report);

/// The last gate before a model that is to be standard is written. Throws an Error that says what is wrong with it.
void require_valid(Model& model, const WriteOptions& options);

/// Writes the model, and puts its interface in the report.
void save(const Model& model, const std::string& path, Report& report);
void describe_interface(const Model& model, Report& report);

}  // namespace suture

// Makes one function of all that the outliner has made. None of it moves the
// stack pointer, so one unwind entry serves, where an entry each would cost
// more than most of them save.
//
// A piece that uses a symbol which the linker might drop would keep that symbol
// alive for as long as any other piece is. So it shares a function, in a
// section of its own, only with the pieces that use the same such symbols.
#pragma once

#include "Outline/KeptSymbols.h"
#include "Outline/X86.h"
#include "llvm/CodeGen/MachineModuleInfo.h"

#include <map>

namespace compiler_opt {

class Pieces {
public:
  Pieces(llvm::Module &M, llvm::MachineModuleInfo &Code)
      : M(M), Code(Code), Isa(Code) {}

  void join() {
    using namespace llvm;
    const KeptSymbols Kept(M, Code);
    std::map<KeptSymbols::Names, std::vector<Piece>> Groups;
    for (Piece &Each : numbered())
      Groups[Kept.othersUsedBy(Each.Own->front())].push_back(std::move(Each));
    DenseMap<const GlobalValue *, MCSymbol *> Labels;
    for (auto &[Symbols, Group] : Groups) {
      Host = Group.front().Own;
      // Those that end alike become neighbours, the longest first.
      stable_sort(Group, [](const Piece &A, const Piece &B) {
        return A.Endings > B.Endings;
      });
      for (const Piece &Each : Group)
        Labels[&Each.Own->getFunction()] = place(Each);
    }
    redirectCalls(Labels);
    for (auto &[Symbols, Group] : Groups)
      dropOriginals(Group, /*NeedsSection=*/!Symbols.empty());
  }

private:
  struct Piece {
    llvm::MachineFunction *Own;
    /// A number for its last instruction, for its last two, and so on.
    std::vector<unsigned> Endings;
  };

  /// The latest copy of an ending.
  struct Ending {
    llvm::MachineInstr *Start = nullptr;
    unsigned Offset = 0, Bytes = 0;
  };

  std::vector<Piece> numbered() {
    using namespace llvm;
    DenseMap<MachineInstr *, unsigned, MachineInstrExpressionTrait> Kinds;
    std::map<std::pair<unsigned, unsigned>, unsigned> Numbers;
    std::vector<Piece> All;
    for (Function &F : M) {
      MachineFunction *MF = Code.getMachineFunction(F);
      if (!MF || !MF->isOutlined())
        continue;
      All.push_back({MF, {}});
      unsigned Rest = 0;
      for (MachineInstr &I : reverse(MF->front())) {
        unsigned Kind = Kinds.try_emplace(&I, Kinds.size()).first->second;
        auto [Entry, IsNew] = Numbers.try_emplace({Kind, Rest}, Endings.size());
        if (IsNew)
          Endings.push_back({nullptr, 0, Isa.bytesOf(I) + Endings[Rest].Bytes});
        All.back().Endings.push_back(Rest = Entry->second);
      }
    }
    return All;
  }

  /// Copies it into the host, as far as an ending that is cheaper to jump to.
  llvm::MCSymbol *place(const Piece &Each) {
    using namespace llvm;
    Ending &Whole = Endings[Each.Endings.back()];
    if (isInHost(Whole))
      return labelOf(*Whole.Start);
    MachineBasicBlock *Block = Host->CreateMachineBasicBlock();
    Host->push_back(Block);
    for (auto [I, Number] : zip(Each.Own->front(), reverse(Each.Endings))) {
      Ending &Rest = Endings[Number];
      unsigned JumpBytes = X86::bytesToJumpBack(Offset - Rest.Offset);
      if (isInHost(Rest) && JumpBytes < Rest.Bytes) {
        Isa.addJump(*Block, labelOf(*Rest.Start));
        Offset += JumpBytes;
        break;
      }
      Block->push_back(Rest.Start = Host->CloneMachineInstr(&I));
      Rest.Offset = std::exchange(Offset, Offset + Isa.bytesOf(I));
    }
    return labelOf(Block->front());
  }

  bool isInHost(const Ending &Copy) const {
    return Copy.Start && Copy.Start->getMF() == Host;
  }

  void dropOriginals(llvm::ArrayRef<Piece> Group, bool NeedsSection) {
    using namespace llvm;
    // Only the host has gained blocks.
    MachineFunction &Own = *find_if(Group, [](const Piece &Each) {
                              return Each.Own->size() > 1;
                            })->Own;
    Own.erase(Own.begin());
    // Its many entries read whatever their callers hold in registers.
    Own.getRegInfo().invalidateLiveness();
    Function &Whole = Own.getFunction();
    Whole.setName("compiler_opt.outlined");
    if (NeedsSection)
      Whole.setSection((".text." + Whole.getName()).str());
    // A piece stands for many lines, so its caller's frame gives the line. With
    // a subprogram, it would take on the last line of the function before it.
    Whole.setSubprogram(nullptr);
    for (const Piece &Each : Group) {
      Function &F = Each.Own->getFunction();
      Whole.setUWTableKind(
          std::max(Whole.getUWTableKind(), F.getUWTableKind()));
      if (Each.Own != &Own) {
        Code.deleteMachineFunctionFor(F);
        F.eraseFromParent();
      }
    }
  }

  llvm::MCSymbol *labelOf(llvm::MachineInstr &I) {
    if (!I.getPreInstrSymbol())
      I.setPreInstrSymbol(*Host, Code.getContext().createTempSymbol());
    return I.getPreInstrSymbol();
  }

  void redirectCalls(
      const llvm::DenseMap<const llvm::GlobalValue *, llvm::MCSymbol *> &To) {
    for (llvm::Function &F : M)
      if (llvm::MachineFunction *MF = Code.getMachineFunction(F))
        for (llvm::MachineBasicBlock &Block : *MF)
          for (llvm::MachineInstr &I : Block)
            if (I.isCall() && I.getNumOperands() && I.getOperand(0).isGlobal())
              if (llvm::MCSymbol *Label =
                      To.lookup(I.getOperand(0).getGlobal()))
                I.getOperand(0).ChangeToMCSymbol(Label);
  }

  llvm::Module &M;
  llvm::MachineModuleInfo &Code;
  X86 Isa;
  llvm::MachineFunction *Host = nullptr;
  /// By number. The first is the empty one.
  std::vector<Ending> Endings{1};
  unsigned Offset = 0;
};

} // namespace compiler_opt

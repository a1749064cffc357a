"""One position for the hydrogen that moves between the nitrogens of an amidine, a guanidine or an azole.

The ion of such a group spreads its charge over the nitrogens, so it does not say which tautomer its parent was drawn
as. RDKit's enumerator would settle that too, but its time doubles with each such group of a peptide.
"""

from lightning_gnn.data.molecules.libraries import Mol, rdkit

_AMIDINE = "[CX3;$(C(=[NX2+0])-N)]"
# Each pattern matches a group's carbon, or its NH, and then a nitrogen that may take the double bond, or the hydrogen.
AMIDINE = f"{_AMIDINE}-,=[N;+0;D1,D2;!$(N=[!$({_AMIDINE})])]"
_PLAIN = "[a;+0;x2;!$(*=*)]"
AZOLES = [
    (f"[nH+0]1{_PLAIN}[nX2+0]aa1", 2),
    (f"[nH+0]1[nX2+0]{_PLAIN}{_PLAIN}{_PLAIN}1", 1),  # not in a fused ring, where the 2H form is another compound
]


class Tautomers:
    def __init__(self) -> None:
        self.chem = rdkit()
        self.amidine = self.chem.MolFromSmarts(AMIDINE)
        self.imine, self.pyrrole = map(self.chem.MolFromSmarts, ("[NX2+0]=[CX3]-N", "[nH+0]"))
        self.azoles = [(self.chem.MolFromSmarts(pattern), position) for pattern, position in AZOLES]

    def __call__(self, molecule: Mol) -> Mol:
        """The chosen tautomer, or `molecule` itself if it has no such group."""
        if not any(self._groups(molecule)):
            return molecule
        # Ties are broken by the order of the atoms, so every spelling must give the same one.
        edited = self.chem.MolFromSmiles(self.chem.MolToCXSmiles(molecule))
        if edited is None:
            return molecule
        amidines, azoles = self._groups(edited)
        self._remove_mobile_parts(edited, amidines, azoles)
        shared = self.chem.Mol(edited)
        self.chem.AssignStereochemistry(shared, cleanIt=True, force=True)  # the old labels were one tautomer's
        ranks = self.chem.CanonicalRankAtoms(shared)

        def preference(k: int) -> tuple[int, ...]:
            """By what is near the nitrogen before its rank, so that the molecules of a series agree."""
            atom = edited.GetAtomWithIdx(k)
            near = [(other.GetAtomicNum(), other.GetDegree()) for other in atom.GetNeighbors()]
            return atom.IsInRing(), len(near), -sum(z for z, _ in near), -sum(degree for _, degree in near), ranks[k]

        for nitrogens in azoles.values():
            edited.GetAtomWithIdx(max(nitrogens, key=preference)).SetNumExplicitHs(1)
        taken: set[int] = set()
        for carbon in sorted(amidines, key=ranks.__getitem__):
            if amidines[carbon] <= taken:
                return molecule
            taken.add(nitrogen := max(amidines[carbon] - taken, key=preference))
            edited.GetBondBetweenAtoms(carbon, nitrogen).SetBondType(self.chem.BondType.DOUBLE)
        return molecule if self.chem.SanitizeMol(edited, catchErrors=True) else edited

    def _groups(self, molecule: Mol) -> tuple[dict[int, set[int]], dict[int, set[int]]]:
        """The nitrogens to choose from: for each amidine by its carbon, and for each azole by its NH."""
        amidines: dict[int, set[int]] = {}
        azoles: dict[int, set[int]] = {}
        # Recursive patterns are slow, so a plain part of each goes first.
        if molecule.HasSubstructMatch(self.imine):
            for carbon, nitrogen in molecule.GetSubstructMatches(self.amidine):
                amidines.setdefault(carbon, set()).add(nitrogen)
        if molecule.HasSubstructMatch(self.pyrrole):
            for pattern, position in self.azoles:
                for match in molecule.GetSubstructMatches(pattern, uniquify=False):
                    azoles.setdefault(match[0], {match[0]}).add(match[position])
        return {carbon: found for carbon, found in amidines.items() if len(found) > 1}, azoles

    def _remove_mobile_parts(self, molecule: Mol, amidines: dict[int, set[int]], azoles: dict[int, set[int]]) -> None:
        """Leave what all the tautomers share."""
        for donor in azoles:
            molecule.GetAtomWithIdx(donor).SetNumExplicitHs(0)
            molecule.GetAtomWithIdx(donor).SetNoImplicit(False)
        for carbon, nitrogens in amidines.items():
            for nitrogen in nitrogens:
                bond = molecule.GetBondBetweenAtoms(carbon, nitrogen)
                bond.SetBondType(self.chem.BondType.SINGLE)
                bond.SetStereo(self.chem.BondStereo.STEREONONE)
        molecule.UpdatePropertyCache(strict=False)
